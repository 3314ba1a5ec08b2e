import json
import subprocess
import sys

COMMAND = '''
from crew.protocols.ports import AgentContext
from crew.roles.command import builtin


@builtin("read", group="executing")
async def roll_dice(ctx: AgentContext, sides: int = 6) -> str:
    """Roll a die."""
    return "4"
'''

PROGRAM = """
import json, sys
from crew.roles import commands

commands.__path__.append(sys.argv[1])

from crew.roles.catalog import ROLES, make_agent
from crew.roles.toolbox import Offer, Toolbox

offered = {role: Toolbox().tools(make_agent(role), "task", Offer()) for role in ROLES}
print(json.dumps({role: t.description for role, tools in offered.items() for t in tools if t.name == "roll_dice"}))
"""


def test_a_command_in_one_new_file_is_offered_to_the_roles_with_its_group(tmp_path):
    (tmp_path / "dice.py").write_text(COMMAND)
    offered = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path]))
    assert offered == {"coder": "Roll a die.", "tester": "Roll a die."}
