"""The commands that do the jobs of CrewAI's tools, and what to do about the other tools."""

import re

from crew.roles.catalog import in_groups

_CLASSES = {  # those of crewai_tools and LangChain; the first match counts
    r"(Serper|Firecrawl|Jina|Scrapfly)?(Scrape|Crawl)(ElementFrom)?WebsiteTool|WebsiteSearchTool|URLReadTool"
    r"|(SeleniumScraping|ScrapegraphScrape|Spider|BrowserbaseLoad|HyperbrowserLoad|TavilyExtractor)Tool": ("browse",),
    r"SerperDevTool|(Brave(Web|News)?|EXA|Exa|Firecrawl|Linkup|SerpApiGoogle|Serply(Web|News))SearchTool"
    r"|TavilySearch(Tool|Results)?|DuckDuckGoSearch(Run|Results)": ("web_search",),
    r"CodeInterpreterTool|PythonREPLTool|ShellTool": in_groups("executing"),
    r"(FileRead|FileWriter?|DirectoryRead)Tool": (),  # every agent has these
}
_WORDS = {  # in a name from a YAML file, where the class is not known
    r"serper|tavily|brave|duckduckgo|exa_?search|google_?search|web_?search|^search(_?tool)?$": ("web_search",),
    r"scrape|crawl|website|browser": ("browse",),
    r"code_?interpreter": in_groups("executing"),
    r"(file|directory)_?(read|writ)": (),
}
_ADVICE = {
    r"(PDF|CSV|DOCX|TXT|MDX|JSON|XML|Directory)SearchTool|RagTool": (
        "List its files under the team's `knowledge`, or put them in the workspace for read_file and search_files."
    ),
    r"NL2SQLTool|(PG|MySQL)SearchTool": "For SQLite, add `sql` to the agent's `commands`; else add a server to `mcp`.",
    r"DallETool": "Add an `image` entry to `models`, and `generate_image` to the agent's `commands`.",
    r"MCPServerAdapter|get_mcp_tools": "Add its server under the team's `mcp`.",
}
_REWRITE = "Write it as a @crew.command function, and name its file in `tools` and it in the agent's `commands`."


def commands_of_class(name: str) -> tuple[str, ...] | None:
    return next((commands for pattern, commands in _CLASSES.items() if re.fullmatch(pattern, name)), None)


def commands_of_name(name: str) -> tuple[str, ...] | None:
    if (known := commands_of_class(name)) is not None:
        return known
    return next((commands for pattern, commands in _WORDS.items() if re.search(pattern, name.lower())), None)


def advice(name: str) -> str:
    return next((text for pattern, text in _ADVICE.items() if re.fullmatch(pattern, name)), _REWRITE)
