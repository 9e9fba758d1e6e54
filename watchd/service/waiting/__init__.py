"""The handlers of watches: arming, waiting, listing and closing."""
