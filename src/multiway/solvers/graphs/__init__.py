"""Chordal graphs, junction trees and the search among them."""
