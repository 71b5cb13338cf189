"""The method that finds objects among the nodes of its trees."""
