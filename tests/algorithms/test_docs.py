from scripts import algorithm_docs


def test_the_reference_page_is_what_the_code_declares():
    assert algorithm_docs.PAGE.read_text() == algorithm_docs.current(), "run python -m scripts.algorithm_docs"
