"""Each module has `write(folder)`, which puts valid files of one format there. Every one of them must open."""
