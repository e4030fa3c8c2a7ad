"""What the first release wrote as the `code` of each built-in model's jobs. Never edit these tables.

It hashed the source text as `ast.unparse` prints it, and Python prints that in two ways.
"""

# As most versions of Python from 3.11 to 3.14 print it. A model keeps this code until one of its versions is raised.
FIRST_CODE_KEYS = {
    "cbow": "e4244a62f11ad547cd98",
    "cnn": "0653a7854cee5ac4a324",
    "context": "34a3b16a6ed951e0ea25",
    "dcm": "1ebed1d3555f43012cb1",
    "entity_grid": "c2a24e406d7b7d3232dc",
    "first_next": "ece233cf20645f481d30",
    "fitness": "aae622f4d4a18f976c8f",
    "graph": "9f4f64d7b46010a85b1f",
    "hmm": "ef6433ae81bfa9a1f700",
    "hmm_content": "cbdb51a57ecb0ef76899",
    "linear": "5f52c093187661c193cf",
    "lstm": "31aee9c985c934ac5bcf",
    "pairwise": "092d14579b81cdcb79a4",
    "recurrent": "50c5e1a706fb014dfa79",
    "recursive": "981a90f1eda6f03bb693",
    "stacked": "4d0c31b59f9082dd74a5",
    "transformer": "7939629a6f71ec0b3346",
}

# As early versions of 3.12 and 3.13 print it (seen with 3.12.1, 3.12.3 and 3.13.0).
OTHER_SPELLINGS = {
    "3146ffd574cf12ac6241": FIRST_CODE_KEYS["cbow"],
    "30ac65d3aaa372d4f8ab": FIRST_CODE_KEYS["cnn"],
    "6c0ed6fa7ccebf374335": FIRST_CODE_KEYS["context"],
    "eaf180224380fd1ed634": FIRST_CODE_KEYS["dcm"],
    "ffd0250de620430e76f6": FIRST_CODE_KEYS["entity_grid"],
    "6d200b729da93d2a5148": FIRST_CODE_KEYS["first_next"],
    "fac64ee3c6c3e2861c35": FIRST_CODE_KEYS["fitness"],
    "fb39c45c577e6a3205b6": FIRST_CODE_KEYS["graph"],
    "6c99a3a99c4bdcf4deec": FIRST_CODE_KEYS["hmm"],
    "dd88f1b330e27d064117": FIRST_CODE_KEYS["hmm_content"],
    "decb3d81bae620df9baa": FIRST_CODE_KEYS["linear"],
    "f69a664cf7a0c06240c4": FIRST_CODE_KEYS["lstm"],
    "b3dbd048ff7c77d0ff52": FIRST_CODE_KEYS["pairwise"],
    "710509818838ff3faf7c": FIRST_CODE_KEYS["recurrent"],
    "2dde5ad6ced3deedd2e0": FIRST_CODE_KEYS["recursive"],
    "8b1fc5f6a7a962aaf620": FIRST_CODE_KEYS["stacked"],
    "f9476d63fb7368a2d5a7": FIRST_CODE_KEYS["transformer"],
}
