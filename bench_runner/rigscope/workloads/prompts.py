"""What made-up prompts are made of."""

# Common enough to be one token each in most vocabularies.
WORDS = """
    time year people way day man thing woman life child world school state family student group
    country problem hand part place case week company system program question work night point home
    water room mother area money story fact month book eye job word business side kind head house
    friend father power hour game line end member law car city name team minute idea body river tree
    door road fire light ground music paper table window garden island winter summer morning horse
    bird ship king field stone wind rain gold map letter market bridge mountain forest village sea
""".split()  # noqa: SIM905 - a list of a hundred strings would fill a page
