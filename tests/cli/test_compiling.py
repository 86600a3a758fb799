from numba import njit

from ringwatch.cli.compiling import noting_compilation


def test_compiling_is_mentioned_once_and_only_for_our_own_kernels(capsys):
    def kernel_of(module):
        def one():
            return 1

        one.__module__ = module
        return njit(one)

    with noting_compilation():
        kernel_of("elsewhere")()
        assert capsys.readouterr().err == ""
        kernel_of("ringwatch_algorithms")(), kernel_of("ringwatch")()
    assert capsys.readouterr().err.count("Compiling") == 1
