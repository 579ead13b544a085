"""The attributes of Tennessee Eastman faults 1 to 15.

The matrix is Feng and Zhao's: "Fault description based attribute transfer for zero-sample industrial fault diagnosis",
IEEE Transactions on Industrial Informatics 17(3), 2021.
"""

import numpy as np

from jfault.data.descriptions import Descriptions
from jfault.datasets.tep import label

FAULTS = range(1, 16)
_FAULTS_WITH = {
    "input_a_changed": (1, 2, 6, 8),
    "input_c_changed": (1, 2, 7, 8, 10),
    "a_c_ratio_changed": (1, 6, 7, 8),
    "input_b_changed": (2, 8),
    "related_to_pipe_4": (1, 2, 7, 8, 10),
    "input_d_temperature_changed": (3, 9),
    "related_to_pipe_2": (3, 8, 9),
    "step_disturbance": (1, 2, 3, 4, 5, 6, 7),
    "input_amount_changed": (1, 2, 6, 7, 8),
    "input_temperature_changed": (3, 9, 10),
    "at_reactor": (4, 11, 14),
    "cooling_water_temperature_changed": (4, 5, 11, 12),
    "at_condenser": (4, 5, 12, 15),
    "related_to_pipe_1": (1, 2, 6),
    "random_variation": (8, 9, 10, 11, 12),
    "model_parameters_changed": (13,),
    "slow_drift": (13,),
    "related_to_cooling_water": (4, 5, 11, 12, 14, 15),
    "related_to_cooling_valve": (14, 15),
    "valve_sticking": (14, 15),
}
DESCRIPTIONS = Descriptions(
    tuple(map(label, FAULTS)),
    tuple(_FAULTS_WITH),
    np.array([[fault in faults for faults in _FAULTS_WITH.values()] for fault in FAULTS]),
)
GROUPS = {"A": (1, 6, 14), "B": (4, 7, 10), "C": (8, 11, 12), "D": (2, 3, 5), "E": (9, 13, 15)}
"""The unseen faults of the paper's four tasks, and of a fifth that later papers add."""
