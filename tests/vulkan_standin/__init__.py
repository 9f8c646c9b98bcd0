"""Checks of the stand-in Vulkan driver."""
