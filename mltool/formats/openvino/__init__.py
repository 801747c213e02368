"""OpenVINO's IR: an XML file with the graph, and a .bin with the values of its constants.

`document` parses the XML. A `Network` is its main graph or the body of an op. It has a `Layer` for each node, and takes
its constants from a `WeightsFile`. Its `Decompressions` are the ops that turn compressed weights into real numbers.
"""
