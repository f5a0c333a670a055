"""Structures drawn from the maximum-entropy ensemble that matches the targets on average."""
