"""Wall time that includes a GPU's work, and not only its launch."""

import sys
import time


def seconds_of(work):
    torch = sys.modules.get("torch")
    wait = torch.cuda.synchronize if torch and torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start
