from hybridmem.eval.systems.hybrid import Hybrid


class Archive(Hybrid):
    about = "ours, from the archive alone, with no sleep"
    recall = "archive"
