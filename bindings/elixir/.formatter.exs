[inputs: ["*.exs", "{lib,test}/**/*.{ex,exs}"], line_length: 100]
