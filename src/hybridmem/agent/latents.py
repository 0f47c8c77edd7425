"""The latent tokens of a part of an episode: written when it ends, and read by a session that takes its job up."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hybridmem.agent.runtime import Runtime
from hybridmem.model import weaver
from hybridmem.records import Turn
from hybridmem.store import vectors
from hybridmem.store.jobs import Job


@torch.no_grad()
def write(runtime: Runtime, turns: Sequence[Turn]) -> tuple[bytes | None, str]:
    """With the digest of their weaver."""
    if (own := runtime.weaver) is None:
        return None, ""
    ids = torch.tensor(runtime.template.conversation(turns).ids, device=runtime.reader.device)
    ids = weaver.shortened(runtime.reader, ids)
    woven, _ = weaver.weave(runtime.reader, own, ids, weaver.opened(runtime.reader, ids))
    return vectors.pack(woven.float().cpu().numpy()), own.digest


def read(runtime: Runtime, job: Job) -> Tensor | None:
    """Those of the part that planned the job's next step. They would offer it even once it is closed, so then none."""
    if (own := runtime.weaver) is None or not job.next_steps:
        return None
    if (stored := runtime.memory.jobs.latent(job.next_steps[-1], own.digest)) is None:
        return None
    return weaver.framed(own, torch.from_numpy(vectors.unpack({0: stored}, len(own.blank)).vectors))
