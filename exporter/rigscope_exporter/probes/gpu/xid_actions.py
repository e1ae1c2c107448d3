"""The immediate action that NVIDIA's XID catalogue gives for each XID."""

# fmt: off
_XIDS_BY_ACTION = {
    "restart_application": (
        *(8, 11, 13, 25, 31, 32, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87)),
        *(88, 89, 94, *range(96, 106), *range(126, 136), 139),
    ),
    "ignore": (
        14, 37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160,
        161,
    ),
    "reset_gpu": (46, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158),
    "reboot_host": (79, 151),
    "check_power_cabling": (54,),
    "ecc_workflow": (48,),
    "nvlink_workflow": (74, 149, 150),
    # Most of these are harmless. That depends on a sub-code, which NVML's event lacks.
    "decode_in_dmesg": (144, 145, 146, 147, 148),
    "see_other_xid": (45, 154, 171, 172),
}
# fmt: on
_ACTIONS = {xid: action for action, xids in _XIDS_BY_ACTION.items() for xid in xids}


def xid_action(xid: int) -> str:
    return _ACTIONS.get(xid, "unknown")
