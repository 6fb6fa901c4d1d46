"""The DGA networks, as `nn.Module` classes without training code."""
