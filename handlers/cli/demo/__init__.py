"""wheelgate demo"""
