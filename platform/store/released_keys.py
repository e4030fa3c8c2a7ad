"""What the first release, c8a16fc, wrote as the `code` of each built-in model's jobs. Never edit this table.

It hashed source text as `ast.unparse` prints it, and Python prints it in two ways: the second digest is that of early
releases of 3.12 and 3.13 (seen with 3.12.1, 3.12.3 and 3.13.0), and the first that of the others from 3.11 to 3.14.
"""

RELEASED_CODE = {
    "cbow": ("e4244a62f11ad547cd98", "3146ffd574cf12ac6241"),
    "cnn": ("0653a7854cee5ac4a324", "30ac65d3aaa372d4f8ab"),
    "context": ("34a3b16a6ed951e0ea25", "6c0ed6fa7ccebf374335"),
    "dcm": ("1ebed1d3555f43012cb1", "eaf180224380fd1ed634"),
    "entity_grid": ("c2a24e406d7b7d3232dc", "ffd0250de620430e76f6"),
    "first_next": ("ece233cf20645f481d30", "6d200b729da93d2a5148"),
    "fitness": ("aae622f4d4a18f976c8f", "fac64ee3c6c3e2861c35"),
    "graph": ("9f4f64d7b46010a85b1f", "fb39c45c577e6a3205b6"),
    "hmm": ("ef6433ae81bfa9a1f700", "6c99a3a99c4bdcf4deec"),
    "hmm_content": ("cbdb51a57ecb0ef76899", "dd88f1b330e27d064117"),
    "linear": ("5f52c093187661c193cf", "decb3d81bae620df9baa"),
    "lstm": ("31aee9c985c934ac5bcf", "f69a664cf7a0c06240c4"),
    "pairwise": ("092d14579b81cdcb79a4", "b3dbd048ff7c77d0ff52"),
    "recurrent": ("50c5e1a706fb014dfa79", "710509818838ff3faf7c"),
    "recursive": ("981a90f1eda6f03bb693", "2dde5ad6ced3deedd2e0"),
    "stacked": ("4d0c31b59f9082dd74a5", "8b1fc5f6a7a962aaf620"),
    "transformer": ("7939629a6f71ec0b3346", "f9476d63fb7368a2d5a7"),
}
