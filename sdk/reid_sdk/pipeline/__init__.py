"""Stages from tracked boxes to stored crops."""
