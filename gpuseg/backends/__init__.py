"""The three backends, and the operations that each of them provides. `gpuseg.startup` chooses among them."""
