"""The public names. They check their arguments and delegate."""

from betahat.api import keeping as keeping  # says how a fit is pickled
from betahat.frame.meters import meters
from betahat.present.progress import Bar

meters[0] = Bar.on_a_terminal
