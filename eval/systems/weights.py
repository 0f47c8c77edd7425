from hybridmem.eval.systems.hybrid import Hybrid


class Weights(Hybrid):
    about = "ours, from the weights alone; it shares its sleeps with `hybrid`, and the first of them bears their time"
    recall = "weights"
