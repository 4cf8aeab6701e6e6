"""Jobs whose buffers may be in GPU memory. The GPU and the library's support for it are emulated."""

from collections.abc import Iterator
from pathlib import Path

from harness import OPEN_MPI_5, Case, Result, require
from windows import built

PROGRAM = Path(__file__).resolve().with_name("programs") / "gpu.c"
NVIDIA, AMD, INTEL = "/dev/nvidiactl", "/dev/kfd", "/sys/bus/pci/drivers/i915/0000:00:02.0"


def declined_once(result: Result) -> None:
    require(result.status == 0, "the job failed")
    require(result.output.count("may be in GPU memory") == 1, "it was not said exactly once")


def case(name, library, device, way, memory, variables=(), **more) -> Case:
    return Case(
        f"emulated-gpu/{name}",
        ["env", *variables, "./app", device, way, memory],
        libraries=[library],
        prepare=built(library, [str(PROGRAM), "-rdynamic", "-o", "app"]),
        **more,
    )


def declined(name, library, device, way, memory="device", **more) -> Case:
    unused = {"expect": ["matched + collectives + fences == 0"], "finalizes": False}
    return case(name, library, device, way, memory, verify=declined_once, **unused, **more)


def served(name, library, device, way, **more) -> Case:
    adapter = "components" if library == "ompi4" else "layer"
    expect = [f"adapter == '{adapter}'", "matched >= 2", "collectives > 0", "fences > 0"]
    return case(name, library, device, way, "host", expect=expect, **more)


def emulated_gpu() -> Iterator[Case]:
    """Only the second rank has the device."""
    for library in ("ompi4", "mpich5"):
        yield declined("cuda", library, NVIDIA, "cuda")
        yield declined("rocm", library, AMD, "rocm")
        yield declined("told", library, "none", "unaware", options=["--buffers", "device"])
        yield served("other-kind", library, INTEL, "cuda")
        yield served("host-buffers", library, NVIDIA, "cuda", options=["--buffers", "host"])
        # The stand-in does notice a touch.
        yield case(
            "untruthful",
            library,
            NVIDIA,
            "cuda",
            "device",
            options=["--buffers", "host"],
            prints="Weir touched device memory",
            expect=["1 in missing_ranks"],
            finalizes=False,
        )
    yield declined("cuda", "ompi5", NVIDIA, "cuda")
    yield declined("level-zero", "mpich5", INTEL, "level-zero")
    for variable, device in (
        ("MPICH_GPU_SUPPORT_ENABLED=1", AMD),
        ("MV2_USE_CUDA=1", NVIDIA),
        ("I_MPI_OFFLOAD=2", INTEL),
    ):
        yield declined(variable, "mpich5", device, "unaware", variables=[variable])
    yield served("unaware", "mpich5", NVIDIA, "unaware", variables=["MV2_USE_CUDA=0"])
    yield served("two-hosts/no-device", "ompi4", "none", "cuda", hosts=(1, 1))
    # Between hosts the kernel reads the library's buffers, and the stand-in cannot serve that.
    # Debian also switches off the only component of Open MPI 4's that has windows over TCP.
    far = {"hosts": (1, 1), "variables": [] if OPEN_MPI_5 else ["OMPI_MCA_osc=pt2pt"]}
    yield declined("two-hosts/one-device", "ompi4", NVIDIA, "cuda", "host", **far)
