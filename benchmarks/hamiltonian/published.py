"""The tables of Zhang et al., arXiv 2403.09560: H, ε, C, HOMO, LUMO, gap and SCF ratio, in µEh and %."""

SCARCE = {
    "ethanol": {
        "labels": (160.36, 712.54, 99.44, 911.64, 6800.84, 6643.11, 68.3),
        "self-consistency": (75.65, 285.49, 99.94, 336.97, 1203.60, 1224.86, 61.5),
    },
    "malonaldehyde": {
        "labels": (101.19, 456.75, 99.09, 471.92, 1093.22, 1115.94, 69.1),
        "self-consistency": (86.60, 280.39, 99.67, 274.45, 279.14, 324.37, 62.1),
    },
    "uracil": {
        "labels": (88.26, 1079.51, 95.83, 1217.17, 12496.1, 11850.56, 65.8),
        "self-consistency": (63.82, 315.40, 99.58, 359.98, 369.67, 388.30, 54.5),
    },
}
OUT_OF_DISTRIBUTION = {
    "zero-shot": (69.67, 403.52, 95.72, 778.86, 12230.49, 12203.12, 66.3),
    "all parameters": (65.74, 375.31, 97.31, 565.50, 1130.55, 1316.96, 64.5),
    "adapter": (64.48, 268.83, 97.12, 449.80, 1220.54, 1394.29, 65.0),
}
SCALE = {
    "ala3": {
        "zero-shot": (237.71, 6540, 52.24, 6900, 95100, 97900, 84.6),
        "self-consistency": (52.49, 1220, 94.46, 2070, 3760, 2690, 64.7),
        "end-to-end ET": ("", "", "", 174000, 7720, 238000, ""),
        "end-to-end Equiformer": ("", "", "", 238000, 11600, 227000, ""),
    },
    "dha": {
        "zero-shot": (397.87, 18400, 20.15, 11100, 190000, 185000, 170.8),
        "self-consistency": (56.12, 1810, 83.51, 1990, 4010, 2340, 67.0),
        "end-to-end ET": ("", "", "", 292000, 25800, 339000, ""),
        "end-to-end Equiformer": ("", "", "", 376000, 23100, 417000, ""),
    },
}
# For ethanol: the criterion in µEh, and the seconds that self-consistency training and DFT take to reach it.
SOLVING = (31.0, 45000, 64000)
