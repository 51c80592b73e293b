"""What is predicted. All that differs between classes and numbers is here."""
