"""The public names. They check their arguments and delegate."""

from betahat.api import keeping as keeping  # says how a fit is pickled
from betahat.frame import meters as progress
from betahat.present.progress import Bar

progress.meters[0] = Bar.on_a_terminal
