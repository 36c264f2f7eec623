"""Pictures, drawn with matplotlib. Import this package on first use: without matplotlib it raises."""

from betahat.extras import require

require("matplotlib", "plot", "Plotting")
