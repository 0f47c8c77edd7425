from torch import Tensor

from hybridmem.agent import latents
from hybridmem.eval.systems.latent import Latent
from hybridmem.store.jobs import Job


class LatentControl(Latent):
    about = "`latent`, with the tokens of another of the same person's jobs"

    def given(self, job: Job) -> Tensor | None:
        others = sorted({part.job for part in self.own.memory.jobs.parts()} - {job.number})
        found = (latents.read(self.own, one) for one in self.own.memory.jobs.get(others, with_text=False))
        return next((one for one in found if one is not None), None)
