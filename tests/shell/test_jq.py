import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatepost.shell.catalogue.readers.jq import analyse
from gatepost.shell.catalogue.readers.scripts import ScriptEffects


@pytest.mark.parametrize(
    "script",
    [
        *(".", ".[] | select(.a > 1)", ".env", ".spec.env[].name", ".compilerOptions.include", '.["env"]', "$env"),
        *(
            '"env"',
            r'"\" env"',
            r'"\(.a) env \("import")"',
            ". # env",
            "{env: .a, include: 1}",
            "env.HOME",
            "$ENV.HOME",
        ),
        ".environment | important",
    ],
)
def test_a_filter_that_only_filters_has_no_effect(script):
    assert analyse(script) == ScriptEffects()


DOUBTS = {
    "environment": [
        *("env", "$ENV", "$ ENV", "env[]", "env | keys", "$ENV[.a]", "{a: env}", "{$ENV}", "{$ENV: 1}", ".[1, env:]"),
        *(r'"\(env)"', r'"\((1), "\(env)")"', r'"\\" | env', '"#" | env', '# "\nenv # "', "{a: (1, env)}"),
    ],
    "loads": ['import "a" as $a; $a', 'include "a"; .', '"a" | modulemeta'],
    "comment": ['# \\\n"\nenv # "', "#\renv"],
    "not understood": ['"env', ") env", "[env)"],
}


@pytest.mark.parametrize(("script", "why"), [(script, why) for why, scripts in DOUBTS.items() for script in scripts])
def test_loading_files_or_the_environment_is_a_doubt(script, why):
    (doubt,) = analyse(script).doubts
    assert why in doubt


@given(st.lists(st.sampled_from([*'"\\()[]{}#\n.,:$ \ud800', "env", "import"])))
def test_no_filter_raises(pieces):
    assert isinstance(analyse("".join(pieces)), ScriptEffects)
