"""Running trials: tasks, Ray, retries, saving and progress."""
