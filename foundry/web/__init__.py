"""The board in a browser. All that it shows is a projection, and all that it does goes through the API."""
