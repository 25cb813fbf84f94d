"""What this machine is, and which OpenVINO devices it has.

Cloud machines often give only a brand, so a CPU's generation comes from its family and model numbers.
"""

import os
import platform
from collections.abc import Collection
from functools import cache
from typing import Any

import openvino as ov
import psutil
from cpuinfo import get_cpu_info

from .errors import DraftlabError

_GENERATIONS = {
    ("AuthenticAMD", 23): {"Zen": range(0x30), "Zen 2": range(0x30, 0xB0)},
    ("AuthenticAMD", 25): {
        "Zen 3": [*range(0x10), *range(0x20, 0x60)],
        "Zen 4": [*range(0x10, 0x20), *range(0x60, 0xB0)],
    },
    ("AuthenticAMD", 26): {"Zen 5": [*range(0x30), *range(0x40, 0x50), *range(0x60, 0x80)]},
    ("GenuineIntel", 6): {
        "Haswell": [63],
        "Broadwell": [79],
        "Skylake": [85],
        "Ice Lake": [106, 108],
        "Sapphire Rapids": [143],
        "Emerald Rapids": [207],
        "Granite Rapids": [173],
    },
}


def _generation(info: dict[str, Any]) -> str | None:
    known: Any = _GENERATIONS.get((info.get("vendor_id_raw", ""), info.get("family", 0)), {})
    name = next((name for name, models in known.items() if info.get("model", 0) in models), None)
    if name == "Skylake" and (stepping := info.get("stepping", 0)) >= 5:  # three generations share its number
        return "Cooper Lake" if stepping >= 10 else "Cascade Lake"
    return name


_INSTRUCTIONS = {  # with their flags on Linux and on Windows, which reports only AVX-512's VNNI
    "AVX-512": {"avx512f"},
    "VNNI": {"avx512_vnni", "avx512vnni", "avx_vnni"},
    "bf16": {"avx512_bf16", "amx_bf16"},
    "AMX": {"amx_tile", "amx_bf16", "amx_int8"},
}


@cache
def _info() -> dict[str, Any]:
    return dict(get_cpu_info())


def instructions() -> list[str]:
    """This CPU's x86 instructions for fast arithmetic. Every choice that depends on them asks here."""
    return [name for name, flags in _INSTRUCTIONS.items() if not flags.isdisjoint(_info().get("flags", ()))]


def machine() -> str:
    """One line, such as "AMD EPYC (Zen 4), 2 cores, VNNI, bf16". Only Linux reports all of VNNI, bf16 and AMX."""
    info = _info()
    name = " ".join((info.get("brand_raw") or platform.machine()).replace("(R)", "").replace("(TM)", "").split())
    if generation := _generation(info):
        name += f" ({generation})"
    cores = psutil.cpu_count(logical=False) or psutil.cpu_count()
    features = [name for name in instructions() if name != "AVX-512"]
    if platform.machine().lower() in ("arm64", "aarch64"):
        features = ["ARM"]
    elif not features and platform.system() == "Linux":
        features = ["no VNNI, bf16 or AMX"]
    return ", ".join([name, f"{cores} core{'' if cores == 1 else 's'}", *features])


@cache
def core() -> ov.Core:
    return ov.Core()


def devices(exclude: Collection[str] = ()) -> dict[str, str]:
    """Device to full name, CPU first. Excluding "GPU" removes GPU.0 and GPU.1 too."""
    unwanted = {name.upper() for name in exclude}
    found = [name for name in core().available_devices if not unwanted & {name, name.split(".")[0]}]
    found.sort(key=lambda name: name != "CPU")
    return {name: str(core().get_property(name, "FULL_DEVICE_NAME")).strip() for name in found}


def resolve_device(name: str) -> str:
    """OpenVINO's spelling of `name`. "gpu" means the first GPU."""
    wanted, found = name.strip().upper(), devices()
    for device in found:
        if wanted in (device, device.split(".")[0]):
            return device
    raise DraftlabError(f"There is no device {name!r} here. Choose from: {', '.join(found)}.")


def has_avx512(device: str) -> bool:
    return device == "CPU" and "AVX-512" in instructions()


def describe_machine(device: str = "CPU") -> dict[str, Any]:
    return {
        "device": device,
        "device_name": devices()[device],
        "capabilities": list(core().get_property(device, "OPTIMIZATION_CAPABILITIES")),
        "logical_cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
    }
