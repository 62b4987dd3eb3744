"""Judgement: observations in, findings out. Pure but for reading stored tensors."""
