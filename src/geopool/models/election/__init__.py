"""An election won by states' votes, from forecasters' chances or from polls."""
