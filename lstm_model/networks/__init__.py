"""The networks: an encoder of one of several architectures, and the head that all of them share."""

from lstm_model.networks.encoders import Encoder
from lstm_model.networks.ensemble import Ensemble

__all__ = ["Encoder", "Ensemble"]
