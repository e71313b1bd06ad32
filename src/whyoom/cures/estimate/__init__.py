"""Predicts from one trace what a plan would save and cost, and finds the cheapest that should fit."""
