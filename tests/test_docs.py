import re
from pathlib import Path

from autobayes.search.domain import Domain
from autobayes.search.space import load_space
from tests.search.test_space import traits

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_plugin_example_registers_and_conforms(scratch_plugins):
    namespace = {"__name__": __name__}
    exec("\n".join(blocks("plugins.md", "python")), namespace)
    assert namespace["Jitter"]((3,)).options == {"spread": 0.1}


def test_the_example_space_loads(tmp_path):
    (path := tmp_path / "space.yaml").write_text(blocks("spaces.md", "yaml")[0])
    domain = Domain(load_space(str(path)), traits())
    assert (domain.open["width"].values, len(domain.portfolio)) == ((128,), 2)


def test_the_shown_graph_is_what_the_command_prints(cli):
    assert blocks("method.md", "console") == ["$ autobayes graphs --show Ez\n" + cli("graphs", "--show", "Ez").out]
