from everselect.methods.gbnrs import GBNRS


class Adaptive(GBNRS):
    pass
