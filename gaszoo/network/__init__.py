"""Networks: elements, gas properties and file formats."""
