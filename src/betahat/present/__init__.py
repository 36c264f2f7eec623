"""Text, HTML, LaTeX and plots. Nothing here knows how a number was computed."""
