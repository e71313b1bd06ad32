"""Presents a run and its findings. Every format is made from the one model that the JSON spells out."""
