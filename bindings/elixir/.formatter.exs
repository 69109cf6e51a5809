[
  inputs: ["*.exs", "{examples,lib,test}/**/*.{ex,exs}"],
  line_length: 100,
  locals_without_parens: [defn: 2, defnp: 2]
]
