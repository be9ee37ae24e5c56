"""The options of the commands. Nothing here imports anything heavy."""
