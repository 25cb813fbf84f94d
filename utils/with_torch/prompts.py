"""Model-written prompts to train on and to test on. Each is a wording with a subject."""

import random
from itertools import product

from ..errors import DraftlabError, check_count


def _split(text: str) -> list[str]:
    return [" ".join(item.split()) for item in text.split("|")]


_PROSE = _split(
    """What should a beginner know about {}? | Describe {} to a child. | Why do people care about {}? |
    Give three facts about {}. | Write a short essay on {}. | What is the future of {}? |
    Explain {} in simple terms. | Tell me about {}. | Summarise the history of {}. | List the benefits of {}. |
    What are the main problems with {}? | Write an email to a friend about {}. | How can I learn more about {}? |
    Write a story about {}. | What are some myths about {}? | Outline a lesson on {}. | Give me advice on {}. |
    Write a news report on {}. | What would life be like without {}? | Draft a speech about {}. |
    Compare two views of {}. | Write a blog post about {}. | How would you define {}? | Make a quiz about {}. |
    What makes {} interesting? | Suggest a project on {}. | How has technology changed {}? |
    Write a dialogue about {}. | What does science say about {}? | Introduce a book on {}."""
)
_TOPICS = _split(
    """volcanoes | jazz | public libraries | cycling | inflation | beekeeping | the Moon | recycling | chess |
    vaccines | bridges | tea | photography | sleep | rainforests | democracy | football | electricity | baking |
    ancient Rome | the internet | gardening | whales | saving money | painting | railways | earthquakes | yoga |
    solar power | friendship | the Olympics | coffee | robots | poetry | deserts | job interviews | gravity | dogs |
    farming | museums | running | the brain | taxes | cinema | rivers | teamwork | dinosaurs | advertising |
    camping | medicine | aeroplanes | languages | climate change | video games | cooking | the printing press |
    black holes | fashion | remote work | bacteria | architecture | swimming | banking | the piano | maps |
    evolution | tourism | newspapers | mountains | time management | electric cars | theatre | oceans | statistics |
    nutrition | ancient Egypt | social media | birds | volunteering | chemistry | housing | philosophy | shipping |
    dancing | the weather | schools | passwords | trees | starting a business | cats"""
)
_CODE = _split(
    """Write a Python function that counts {}. | How do I find {} in Python? | Show Python code that sums {}. |
    I need a Python script to log {}. | Write a Python function that returns {}. | Write a Python function to sort {}. |
    Write Python code that prints {}. | In Python, how can I remove {}? | Write a Python class that stores {}. |
    Write a unit test for a function that returns {}. | Write a Python generator that yields {}. |
    Use a list comprehension to get {}. | Write a recursive Python function that collects {}. |
    Write a Python function that saves {} to a file. | Implement a Python function that reverses {}. |
    Write a Python function that checks for {}. | Give a Python one-liner for {}. |
    Write a Python program that replaces {}. | Write a documented Python function that groups {}. |
    Write a Python loop over {}."""
)
_DATA = _split(
    """the vowels in a word | the leap years in a range | the empty cells in a grid | the factors of an integer |
    the unread messages in an inbox | the peaks in a signal | the even numbers in a list | the digits in a string |
    the negative values in a dictionary | the longest words in a sentence | the duplicates in a list |
    the lines of a text file | the squares below n | the keys of a nested dictionary | the leaves of a binary tree |
    the files in a folder | the columns of a matrix | the email addresses in a text | the prices above a limit |
    the common items of two lists | the first n Fibonacci numbers | the palindromes in a list | the rows of a CSV file |
    the nodes of a linked list | the capital letters in a title | the dates in a month | the links in a web page |
    the top scores in a game | the permutations of a string | the neighbours of a node in a graph |
    the odd numbers in a tuple | the missing values in a table | the users older than 30 | the powers of two below n |
    the anagrams of a word | the errors in a log"""
)
_ACTIONS = _split(
    """returns the sum of | counts | returns the largest of | returns the smallest of | returns the average of |
    removes | sorts | doubles | prints | finds the positions of | returns the product of | reverses the order of"""
)
_THINGS = _split(
    """the even numbers in a list | the negative values in a dictionary | the digits in a string |
    the word lengths in a sentence | the multiples of 3 below n | the odd numbers in a matrix |
    the repeated items in a list | the line lengths in a file | the values in a nested list |
    the prices above a limit | the squares below n | the scores in a list of tuples"""
)
KINDS = {  # the wordings, and the subjects
    "prose": (_PROSE, _TOPICS),
    "code": (_CODE, _DATA),
    "functions": ([f"Write a Python function that {action} {{}}." for action in _ACTIONS], _THINGS),
}


def _part(items: list[str], held_out: bool) -> list[str]:
    quarter = len(items) // 4
    return items[:quarter] if held_out else items[quarter:]


def make_prompts(kind: str, count: int, held_out: bool = False) -> list[str]:
    """A held-out prompt shares neither its wording nor its subject with a training prompt of its kind."""
    if kind not in KINDS:
        raise DraftlabError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}.")
    check_count("The number of prompts", count)
    wordings, subjects = KINDS[kind]
    pairs = product(_part(wordings, held_out), _part(subjects, held_out))
    prompts = [wording.format(subject) for wording, subject in pairs]
    if count > len(prompts):
        raise DraftlabError(f"There are {len(prompts)} such prompts, not {count}. For more, bring a list of your own.")
    return random.Random(0).sample(prompts, count)
