"""Files as Ray tasks and cameras as Ray actors.

Ray ends any process that loses its cluster. So the worker and `crosscam index` never import it, and
leave it to a child, the dispatcher.
"""
