"""Convex functions and sets, each with what the certificate needs: its value, its dual domain and its gap."""
