from autobayes.testing import check_plugin


def test_laplace_keeps_the_contract():
    check_plugin("node", "laplace")
