"""What is done with fits: prediction, comparison, selection and checks."""
