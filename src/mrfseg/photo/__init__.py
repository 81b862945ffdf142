"""Colour, texture and region merging for photographs. Images are channel-first float32."""
