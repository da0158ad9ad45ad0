"""The parts of `spectral.tasks.grading`: what a response says, where its answer is, and what that means."""
